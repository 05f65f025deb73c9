import numpy as np
import pytest

from tests.rig.models import make_model, node, oracle

FEED = np.array([[1, 2, 3], [-4, 5, -6]], np.float32)


@pytest.fixture(scope="session")
def small_model():
    """A dense layer with a free batch."""
    constants = {"w": np.arange(-6, 6, dtype=np.float32).reshape(3, 4), "b": np.float32(0.5)}
    nodes = [
        node("MatMul", "x w", "product", name="dense"),
        node("Add", "product b", "sum", name="bias"),
        node("Relu", "sum", "y", name="relu"),
    ]
    model = make_model(nodes, {"x": FEED}, constants, free={"x": ["batch", 3]})
    model.producer_name = "tests"
    model.metadata_props.add(key="task_name", value="none")
    return model


@pytest.fixture(scope="session")
def expected(small_model):
    """What `small_model` gives for the feed that all these tests use, flattened."""
    return oracle(small_model, {"x": FEED})["y"].ravel().tolist()


@pytest.fixture
def visit(browser):
    """Open a page and return what it puts in `globalThis.result`. It must stay on its origin."""
    context = browser.new_context()

    def open_page(url):
        page, requests, problems = context.new_page(), [], []
        context.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.goto(url)
        result = page.evaluate("globalThis.result")
        assert problems == []
        origin = "/".join(url.split("/")[:3])
        assert [url for url in requests if not url.removeprefix("blob:").startswith(origin)] == []
        return result

    yield open_page
    context.close()
