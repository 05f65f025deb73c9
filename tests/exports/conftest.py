import pytest

from tests.exports.catalogue import make


@pytest.fixture(scope="session")
def _exported(request):
    """One process makes all that the selected tests need."""
    chosen = [getattr(item, "callspec", None) for item in request.session.items]
    make([call.params["export"] for call in chosen if call and "export" in call.params])
