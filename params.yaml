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
      finished: []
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
      start_from: models/FROM_SCRATCH
      seed: 0
      required_recall:
      backbone: vgg-tiny
      pooling: max
    evaluate:
      pictures: 12
    limits:
      max_escapes:
      max_false_calls_per_scan:
      min_recall:
      min_precision:
      min_map33:
  sample-codes:
    task: codes
    ingest:
      exclude: []
      template:
      date_pattern: auto
      date_format:
      day_starts_at: 0.0
      group_pattern:
    tile:
      roi:
      - 153
      - 154
      - 343
      - 336
    annotate:
      classes:
      - defective
      aliases: {}
      ignore: []
      text_format: auto
      voc_origin: 1
      rescale: false
      finished: []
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
      frames: balanced
      locator: strokes
      ink: auto
      seed: 0
    train:
      model: spotter
      preset: quick
      steps:
      batch_size:
      learning_rate:
      width:
      start_from: models/FROM_SCRATCH
      seed: 0
      required_recall:
      scale: 1.0
    evaluate:
      pictures: 12
    limits:
      max_escapes:
      max_omission_rate:
      max_false_reject_rate:
  sample-components:
    task: components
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
    annotate:
      classes:
      - ICs
      - capacitors
      - diodes
      - resistors
      aliases: {}
      ignore: []
      text_format: auto
      voc_origin: 1
      rescale: false
      finished: []
    split:
      method: hash
      val_from:
      test_from:
      train_days: []
      val_days: []
      test_days: []
      val_share: 0.15
      test_share: 0.2
      val_from_train: false
      carve_by: group
      seed: 0
    synthesize:
      tiles: 100
      parts_per_tile: 20
      seed: 0
    train:
      model: pyramid
      preset: quick
      steps:
      batch_size:
      learning_rate:
      width:
      start_from: models/FROM_SCRATCH
      seed: 0
      required_recall:
      denoise: median
      normalise_colour: false
      scales:
      - 0
      - 2
      features:
      - lab
      - hsv
      segmenters:
      - fh
      coarseness:
      - 1.0
      remove_background: true
      descriptor: sift
      validator: svm
    evaluate:
      pictures: 12
    limits:
      max_escapes:
      min_recall:
      min_precision:
      min_map50:
  sample-anomalies:
    task: anomalies
    ingest:
      exclude: []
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
      finished: []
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
      rest_is_train: false
      carve_by: group
      seed: 0
      keep_together: copies
      design_photos: []
    synthesize:
      faults: 32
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
      side: 320
      false_reject_rate: 0.05
      weights:
    evaluate:
      pictures: 12
    limits:
      max_escapes:
      max_bad_pass_rate:
      max_good_reject_rate:
      min_auroc:
