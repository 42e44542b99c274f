"""Every op has a rule in every back end."""

import importlib
import pkgutil

import pytest

import tilexplore as tx
from tests.net.cases import case
from tilexplore import backends
from tilexplore.ir import ops
from tilexplore.ir.rules import TABLES, Rules

PACKAGES = [each.name for each in pkgutil.iter_modules(backends.__path__) if each.ispkg]
for _module in pkgutil.walk_packages(backends.__path__, f"{backends.__name__}."):
    importlib.import_module(_module.name)


def test_the_list_of_ops_is_whole():
    kinds = [each for each in vars(ops).values() if isinstance(each, type)]
    assert set(ops.OPS) == {k for k in kinds if issubclass(k, ops.Op) and not k.__abstractmethods__}


@pytest.mark.parametrize("package", PACKAGES)
def test_each_back_end_has_a_table(package):
    homes = {rule.__module__ for table in TABLES for rule in table.by_op.values()}
    assert any(home.startswith(f"{backends.__name__}.{package}.") for home in homes)


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.name)
def test_each_table_has_a_rule_for_each_op(table):
    assert set(table.by_op) == set(ops.OPS)


def test_a_missing_rule_is_refused_by_name(monkeypatch):
    monkeypatch.setattr("tilexplore.ir.rules.TABLES", [])
    load, _ = tx.kernels.copy.trace((8,))._program.ops[0]
    with pytest.raises(tx.Error, match=r"Nothing has no rule for load\.\n  at line \d+ of copy"):
        Rules("Nothing")(load, None)


def test_the_random_kernels_have_each_op():
    traced = [kernel.trace(*x, **keywords) for kernel, x, keywords, _ in map(case, range(25))]
    assert {type(op) for each in traced for op, _ in each._program.ops} == set(ops.OPS)
