import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.errors import ConfigError
from agent.recipes.onnxruntime.operators import TYPE_REDUCTION, check, parse
from agent.recipes.onnxruntime.params import Params

TYPED = 'Cast{"inputs": {"0": ["float", "int32_t"]}, "outputs": {"0": ["float"]}}'
GLOBAL = "!globally_allowed_types;float,int8_t"


def checked(text, *flags):
    return check(text, "ops", Params(flags))


def test_a_good_file():
    text = f"# made from a.onnx\n\n ai.onnx;12, 13;Add,{TYPED},Mul, \ncom.microsoft;1;FusedConv"
    assert checked(text, TYPE_REDUCTION) == []
    assert len(parse(text).entries) == 7


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("ai.onnx;13", "three fields"),
        ("ai.onnx;13;Add;Mul", "three fields"),
        ("!unknown", "three fields"),
        ("ai.onnx;latest;Add", "is no opset"),
        ("ai.onnx;;Add", "is no opset"),
        ('ai.onnx;13;Cast{"inputs": {', "not valid JSON"),
        (f"ai.onnx;13;{TYPED}}}", "is missing near"),
        (f"ai.onnx;13;{TYPED}Mul", "is missing near"),
        (GLOBAL, "a second time"),
        (f"ai.onnx;13;{TYPED}", "line 1 sets global ones"),
        ("ai.onnx.ml;1;ZipMap", "--disable_ml_ops leaves out"),
    ],
)
def test_a_mistake_names_its_line(line, complaint):
    with pytest.raises(ConfigError, match=f"^ops: line 3: .*{complaint}"):
        checked(f"{GLOBAL}\nai.onnx;13;Add\n{line}\n", TYPE_REDUCTION, "--disable_ml_ops")


def test_warnings():
    assert "will have none" in checked("# nothing")[0]
    assert checked("!no_ops_specified_means_all_ops_are_required") == []
    assert "no effect without" in checked(f"{GLOBAL}\n{GLOBAL}\nai.onnx;13;{TYPED}")[0]
    merged = f'ai.onnx;13;{TYPED}\nai.onnx;9;Cast{{"inputs": {{"0": ["bool"]}}}}'
    assert "line 2: Cast has other types than on line 1" in checked(merged, TYPE_REDUCTION)[0]


types = st.none() | st.dictionaries(st.text('a,{}"'), st.lists(st.text("b,{}")), max_size=2)


@given(st.lists(st.tuples(st.sampled_from(["Add", "Cast"]), types), max_size=4))
def test_reads_back_what_was_written(operators):
    items = (name + ("" if kinds is None else json.dumps(kinds)) for name, kinds in operators)
    found = parse(f"ai.onnx;13;{','.join(items)}")
    assert [(entry.operator, entry.types) for entry in found.entries] == operators


@given(st.text('a1;,{}":[] \n#!'))
def test_any_line_is_read_or_reported(text):
    text = f"ai.onnx;1;{text}"
    found = parse(text)
    assert not {line for line, _ in found.mistakes} & {entry.line for entry in found.entries}
    assert all(1 <= line <= text.count("\n") + 1 for line, _ in found.mistakes)
