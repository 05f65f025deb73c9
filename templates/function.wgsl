fn {{ name }}({{ parameters | join(", ") }}){{ " -> " ~ returns if returns else "" }} {
{% for line in lines %}
  {{ line }}
{% endfor %}
}
