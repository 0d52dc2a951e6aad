from aoi.pipeline.evaluation.metrics import PRECISION, RECALL, MatchRule, Scoring

SCORING = Scoring(MatchRule(iou=0.5), {"recall": RECALL, "precision": PRECISION})
