# Every stage but the first runs once for each dataset in params.yaml, as STAGE@NAME.
# `aoi init` renews these stages after an upgrade. It keeps the stages that you add.
stages:
  # Runs first, and every time. It is one stage, because DVC rewrites all of dvc.lock after each.
  check-all:
    cmd: aoi stage check
    always_changed: true
    outs:
      - data/derived/_checked:
          persist: true

  # Runs if check-all has found a fault or new code. It stops the run if data could be lost, and
  # writes a fingerprint of each stage's code for it to depend on.
  check:
    foreach: ${datasets}
    do:
      cmd: aoi stage check ${key}
      deps:
        - data/derived/_checked
      outs:
        - data/derived/${key}/code:
            persist: true

  ingest:
    foreach: ${datasets}
    do:
      cmd: aoi stage ingest ${key}
      params:
        - datasets.${key}.task
        - datasets.${key}.ingest
      deps:
        - data/derived/${key}/code/ingest
        - data/raw/${key}
      outs:
        # `persist` keeps DVC from restoring this unrun: ingest tells `check` what it has seen.
        - data/derived/${key}/images.parquet:
            persist: true
        - data/derived/${key}/other_files.parquet
        - data/derived/${key}/ingest_findings.parquet

  tile:
    foreach: ${datasets}
    do:
      cmd: aoi stage tile ${key}
      params:
        - datasets.${key}.tile
      deps:
        - data/derived/${key}/code/tile
        - data/derived/${key}/images.parquet
      outs:
        - data/derived/${key}/tiles.parquet
        - data/derived/${key}/alignments.parquet
        - data/derived/${key}/tiles:
            persist: true

  annotate:
    foreach: ${datasets}
    do:
      cmd: aoi stage annotate ${key}
      params:
        - datasets.${key}.annotate
        - datasets.${key}.ingest.exclude
      deps:
        - data/derived/${key}/code/annotate
        - data/derived/${key}/images.parquet
        - data/derived/${key}/other_files.parquet
        - data/corrections/${key}
      outs:
        - data/derived/${key}/labels.parquet
        - data/derived/${key}/boxes.parquet
        - data/derived/${key}/annotate_findings.parquet

  split:
    foreach: ${datasets}
    do:
      cmd: aoi stage split ${key}
      params:
        - datasets.${key}.split
      deps:
        - data/derived/${key}/code/split
        - data/derived/${key}/images.parquet
        - data/derived/${key}/labels.parquet
        - data/derived/${key}/boxes.parquet
      outs:
        - data/derived/${key}/splits.parquet

  select:
    foreach: ${datasets}
    do:
      cmd: aoi stage select ${key}
      deps:
        - data/derived/${key}/code/select
        - data/derived/${key}/images.parquet
        - data/derived/${key}/tiles.parquet
        - data/derived/${key}/alignments.parquet
        - data/derived/${key}/labels.parquet
        - data/derived/${key}/boxes.parquet
        - data/derived/${key}/splits.parquet
      outs:
        - data/derived/${key}/trainset.parquet

  # From here to train, tiles are read by the pixel hashes in trainset.parquet and are no
  # dependency. That is why a new test scan does not retrain.
  synthesize:
    foreach: ${datasets}
    do:
      cmd: aoi stage synthesize ${key}
      params:
        - datasets.${key}.synthesize
        - datasets.${key}.annotate
      deps:
        - data/derived/${key}/code/synthesize
        - data/derived/${key}/trainset.parquet
      outs:
        - data/derived/${key}/synthetic.parquet
        - data/derived/${key}/synthetic

  train:
    foreach: ${datasets}
    do:
      cmd: aoi stage train ${key}
      params:
        - datasets.${key}.train
        - datasets.${key}.synthesize
        - datasets.${key}.tile
        - datasets.${key}.annotate.classes
      deps:
        - data/derived/${key}/code/train
        - data/derived/${key}/trainset.parquet
        - data/derived/${key}/synthetic.parquet
        - ${item.train.start_from}
      outs:
        - models/${key}

  predict:
    foreach: ${datasets}
    do:
      cmd: aoi stage predict ${key}
      deps:
        - data/derived/${key}/code/predict
        - data/derived/${key}/images.parquet
        - data/derived/${key}/tiles.parquet
        - data/derived/${key}/alignments.parquet
        - models/${key}
      outs:
        - data/derived/${key}/predictions.parquet:
            persist: true
        - data/derived/${key}/inspections.parquet:
            persist: true

  evaluate:
    foreach: ${datasets}
    do:
      cmd: aoi stage evaluate ${key}
      params:
        - datasets.${key}.evaluate
        - datasets.${key}.ingest.exclude
        - datasets.${key}.split
        - datasets.${key}.synthesize
      deps:
        - data/derived/${key}/code/evaluate
        - data/derived/${key}/images.parquet
        - data/derived/${key}/ingest_findings.parquet
        - data/derived/${key}/tiles.parquet
        - data/derived/${key}/alignments.parquet
        - data/derived/${key}/labels.parquet
        - data/derived/${key}/boxes.parquet
        - data/derived/${key}/annotate_findings.parquet
        - data/derived/${key}/splits.parquet
        - data/derived/${key}/predictions.parquet
        - data/derived/${key}/inspections.parquet
        - models/${key}
      outs:
        - reports/${key}/report.html
      metrics:
        - reports/${key}/metrics.json:
            cache: false
      plots:
        - reports/${key}/plots/precision_recall.csv:
            cache: false
            template: scatter
            x: recall
            y: precision
        - reports/${key}/plots/operating_points.csv:
            cache: false
            template: scatter
            x: false_calls
            y: escapes
        - reports/${key}/plots/training.csv:
            cache: false
            x: step
            y: loss
