# One entry per dataset, written by `aoi add`. Keep every section: DVC needs them.
# Write dates in quotes, as '2026-03-02'. DVC crashes on an unquoted date.
datasets:
  line:
    task: anomalies
    ingest:
      exclude: []
      exclude_days: []
      template:
      date_pattern: auto
      date_format:
      day_starts_at: 0.0
      group_pattern:
    tile:
      longest_side: 2560
    annotate:
      classes:
      - defective
      aliases: {}
      ignore: []
      text_format: auto
      voc_origin: 1
      rescale: false
    split:
      method: given
      val_from:
      test_from:
      train_days: []
      val_days: []
      test_days: []
      val_share: 0.15
      test_share: 0.2
      val_from_train: false
      val_is_test: false
      rest_is_train: true
      carve_by: image
      seed: 0
      keep_together: copies
      design_photos: []
    synthesize:
      faults: 4
      seed: 0
    train:
      model: places
      preset: default
      steps:
      batch_size:
      learning_rate:
      width:
      start_from: models/FROM_SCRATCH
      seed: 0
      required_recall:
      side: 160
      false_reject_rate: 0.05
      weights:
    evaluate:
      pictures: 12
    limits:
      max_escapes:
      max_bad_pass_rate:
      max_good_reject_rate:
      min_auroc:
