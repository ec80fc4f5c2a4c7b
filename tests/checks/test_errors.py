import ast
import pickle
from pathlib import Path

import pytest
from support import fit, make_study

import equichange as ec
from equichange._checks.errors import Argument, InputError

TAKE_TEMPLATES = ("InputError", "UnfitStudyError", "Message", "warn")


def test_an_error_carries_its_arguments_also_to_another_process():
    with pytest.raises(InputError) as caught:
        fit(make_study(), block="{batch}")
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error).startswith("`block` must name a column of `obs`, but there is no '{batch}'.")
    assert error.message.arguments == [Argument("block"), Argument("obs")]


def test_no_users_text_becomes_a_template():
    sources = [path.read_text("utf-8") for path in Path(ec.__file__).parent.rglob("*.py")]
    calls = [node for source in sources for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    templates = [call.args[0] for call in calls if getattr(call.func, "id", "") in TAKE_TEMPLATES]
    assert len(templates) > 50
    assert not [ast.unparse(node) for text in templates for node in ast.walk(text) if isinstance(node, ast.JoinedStr)]
