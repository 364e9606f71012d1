"""In the scheduler, an object's fields are assigned only in the module that defines them."""

import ast
from pathlib import Path

import pytest

from understudy.model_client import scheduling


def is_own(node):
    return isinstance(node.value, ast.Name) and node.value.id == "self"


@pytest.mark.parametrize(
    "path", sorted(Path(scheduling.__file__).parent.glob("*.py")), ids=lambda path: path.name
)
def test_no_module_assigns_to_a_field_of_another(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    declared = {
        field.target.id
        for node in nodes
        if isinstance(node, ast.ClassDef)
        for field in node.body
        if isinstance(field, ast.AnnAssign)
    }
    foreign = [
        ast.unparse(node)
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if not is_own(node) and node.attr not in declared
    ]
    assert foreign == []
