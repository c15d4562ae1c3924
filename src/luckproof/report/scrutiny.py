from luckproof.report.cautions import cluster_sentences
from luckproof.report.facts import Scoring, Scrutiny

__all__ = ["Scoring", "Scrutiny", "cluster_sentences"]
