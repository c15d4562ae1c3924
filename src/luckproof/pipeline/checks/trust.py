from luckproof.pipeline.checks.panel import outside_reach as outside_reach
