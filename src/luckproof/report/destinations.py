from luckproof.report.flow import all_went_to_providers, destinations

__all__ = ["all_went_to_providers", "destinations"]
