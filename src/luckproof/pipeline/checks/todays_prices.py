from luckproof.pipeline.checks.trial_calls import todays_prices as todays_prices
