from aoi.pipeline.evaluation.metrics import PRECISION, RECALL, MatchRule, Scoring

PLUGIN = Scoring(MatchRule(iou=0.5), {"recall": RECALL, "precision": PRECISION})
