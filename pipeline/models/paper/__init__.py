"""The detector of Tang, He, Huang and Yang, "Online PCB Defect Detector on a New PCB Defect
Dataset", with its ablations. docs/models.md lists what the paper leaves open, and our choices.
"""
