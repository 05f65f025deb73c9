fn {{ name }}({{ ", ".join(parameters) }}){{ " -> " ~ returns if returns else "" }} {
  {{ "\n  ".join(lines) }}
}
