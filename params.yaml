# One entry per dataset, written by `aoi add`. Keep every section: DVC needs them.
# Write dates in quotes, as '2026-03-02'. DVC crashes on an unquoted date.
datasets:
  sample-boards:
    task: defects
    ingest:
      exclude: []
      template:
      date_pattern: auto
      date_format:
      day_starts_at: 0.0
      group_pattern:
    tile:
      size: 640
      overlap: 64
      binarise: true
    annotate:
      classes:
      - open
      - short
      - mousebite
      - spur
      - copper
      - pin-hole
      aliases: {}
      ignore: []
      text_format: auto
      voc_origin: 1
      rescale: false
    split:
      method: date
      val_from: '2026-03-05'
      test_from: '2026-03-06'
      train_days: []
      val_days: []
      test_days: []
      val_share: 0.15
      test_share: 0.2
      val_from_train: false
      carve_by: group
      seed: 0
    synthesize:
      tiles: 200
      defects_per_tile: 8
      copper: auto
      seed: 0
    train:
      model: cascade
      preset: quick
      steps:
      batch_size:
      learning_rate:
      width:
      backbone: vgg-tiny
      pooling: max
      start_from: models/FROM_SCRATCH
      seed: 0
      required_recall:
    evaluate:
      pictures: 12
    limits:
      max_escapes:
      max_false_calls_per_scan:
      min_recall:
      min_precision:
      min_map33:
