{# One element of the tensor `out`, at the coordinates `at`. It is a function in whichever shader
   needs it, so a helper in `globals` starts its name with `out.name`. #}
{% block globals %}{% endblock %}
fn {{ out.name }}(at: {{ out.Index }}) -> {{ out.type }} {
{% block element %}{% endblock %}
}
