import hybrid


def test_the_classifier_learns(monkeypatch, capsys):
    assert hybrid.example_accuracy("jax", monkeypatch, capsys) > 0.95


def test_the_manual_is_true():
    hybrid.check_manual("jax")
