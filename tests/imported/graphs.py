"""Small ONNX files with the interfaces of other tools' exports. Each finds what is red."""

import onnx

_FIND_RED = """
    zero = Constant<value_ints=[0]>()
    two = Constant<value_ints=[2]>()
    one = Constant<value_floats=[1.0]>()
    half = Constant<value_floats=[0.5]>()
    first = Constant<value_int=0>()
    planes = Gather(pixels, first)
    r = Gather(planes, zero)
    b = Gather(planes, two)
    difference = Sub(r, b)
    redness = Squeeze(difference, zero)
    highest = ReduceMax<keepdims=0>(redness)
    score = Unsqueeze(highest, zero)
"""
_BOX_AROUND_IT = """
    is_red = Greater(redness, half)
    mask = Cast<to=1>(is_red)
    across = Constant<value_ints=[1]>()
    columns = ReduceMax<keepdims=0>(mask, zero)
    rows = ReduceMax<keepdims=0>(mask, across)
    left = ArgMax(columns)
    top = ArgMax(rows)
    start = Concat<axis=0>(left, top)
    corner = Cast<to=1>(start)
    width = ReduceSum(columns)
    height = ReduceSum(rows)
    size = Concat<axis=0>(width, height)
    nothing = Sub(one, one)
"""
# The box is of class 1. Before NMS it has a weaker twin, and that of class 0 a still weaker one.
_BEFORE_NMS = """
    reach = Mul(size, half)
    centre = Add(corner, reach)
    weaker = Mul(score, half)
    weakest = Mul(weaker, half)
    flat = Concat<axis=0>(
        centre, size, nothing, weaker, centre, size, nothing, score, centre, size, weakest, nothing
    )
    shape = Constant<value_ints=[1, 3, 6]>()
    table = Reshape(flat, shape)
    output0 = Transpose<perm=[0, 2, 1]>(table)
"""
_AFTER_NMS = """
    end = Add(corner, size)
    row = Concat<axis=0>(corner, end, score, one)
    padding = Sub(row, row)
    flat = Concat<axis=0>(row, padding)
    shape = Constant<value_ints=[1, 2, 6]>()
    output0 = Reshape(flat, shape)
"""


def _save(path, shape, outputs, body, metadata):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18]> graph (float[{shape}] pixels) => ({outputs}) '
        f"{{ {_FIND_RED} {body} }}"
    )
    onnx.helper.set_model_props(model, metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def yolo(path, has_nms=False, shape="1, 3, 160, 320", **metadata):
    stated = {
        "author": "Ultralytics",
        "task": "detect",
        "imgsz": "[160, 320]",
        "names": "{0: 'Resistors', 1: 'capacitors'}",
        "date": "2026-03-04T10:00:00.123",
    }
    body = _BOX_AROUND_IT + (_AFTER_NMS if has_nms else _BEFORE_NMS)
    return _save(path, shape, "float[1, ?, ?] output0", body, stated | metadata)


def anomalib(path, shape="1, 3, height, width", gain=1.0):
    body = f"""
        gain = Constant<value_floats=[{gain}]>()
        pred_score = Mul(score, gain)
        anomaly_map = Unsqueeze(difference, zero)
    """
    return _save(path, shape, "float[1] pred_score, float[1, 1, ?, ?] anomaly_map", body, {})
