import pytest


@pytest.fixture(scope="session")
def litert():
    pytest.importorskip("ai_edge_litert")


@pytest.fixture(scope="session")
def vela(litert):
    pytest.importorskip("ethosu")


@pytest.fixture
def kws(corpus):
    return corpus / "tflite/kws_ref_model.tflite"
