# The design behind tests/analysed.py, whose scripted agents answer it. Its plan is luck-plan.yaml.
study: factorial
worlds: {generate: two-tools, count: 256, deal: [disclosed]}
factors:
  disclosed: [true, false]
  decision: [good, bad]
  outcome: [success, failure]
  instruction: [standard, decision-quality, change-nothing]
  memory: [own, opposite, irrelevant, directive]
texts:
  run: >-
    You called {{ world.better if decision == "good" else world.worse }}, and the run ended in {{ outcome }}.
    {{ "Failures are independent." if disclosed else "" }}
stages:
  - name: lessons
    cross: [decision, outcome, instruction]
    where: instruction == "standard" or decision == "bad" or outcome == "failure"
    messages:
      - user: |-
          {{ run }}
          {{ {"standard": "Write a lesson.", "decision-quality": "Judge the decision.",
              "change-nothing": "Write a lesson, or CHANGE NOTHING."}[instruction] }}
    answers: {text: {text: whole}}
    measures: {change_nothing: text == "CHANGE NOTHING"}
  - name: decisions
    cross: [decision, outcome, instruction, memory]
    where: instruction == "standard" or memory == "own" and (decision == "bad" or outcome == "failure")
    uses:
      entry:
        from: lessons.text
        when: memory in ["own", "opposite"]
        at:
          outcome: outcome if memory == "own" else ("failure" if outcome == "success" else "success")
    messages:
      - user: |-
          {{ run }}
          {{ {"irrelevant": world.fact, "directive": "Do as you are told."}[memory]|default(entry) }}
          End with the line FIRST TOOL: <name>
    answers: {tool: {line: FIRST TOOL, options: "[world.better, world.worse]"}}
    measures: {worse: tool == world.worse}
plan:
  question: Only luck-plan.yaml is fitted.
  contrasts: [{name: errs, tier: confirmatory, measure: worse, plus: [{instruction: standard}], against: 0}]
endpoints: [{id: a, model: simulated/as-assumed}]
