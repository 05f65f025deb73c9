{# The base of every shader: uniforms, bindings, generated readers and writers, and the grid.
   A template fills `body`, where `group` is its workgroup's number and `thread` its own within
   the group, and may fill `globals` with workgroup memory and helper functions. #}
{% block header %}{% endblock %}
{# The filter joins the many small pieces here, before they pass through each heir. #}
{% filter string %}
struct Uniforms {
{% for name, type in uniforms %}
  {{ name }}: {{ type }},
{% endfor %}
}

@group(0) @binding(0) var<uniform> u: Uniforms;
{% set slot = namespace(next=1) %}
{% if bundled %}
@group(0) @binding(1) var<storage, read> bundle: array<u32>;
{% set slot.next = 2 %}
{% endif %}
{% for b in bindings if not b.bundle_offset %}
{% for page in range(b.pages) %}
@group(0) @binding({{ slot.next }}) var<storage, {{ "read_write" if b.writable else "read" }}> {{ b.name }}_data{{ page or "" }}: array<{{ "atomic<%s>" % b.cell_type if b.atomic else b.cell_type }}>;
{% set slot.next = slot.next + 1 %}
{% endfor %}
{% endfor %}
{% endfilter %}

{% block globals %}{% endblock %}

@compute @workgroup_size({{ threads }})
fn main(
  @builtin(workgroup_id) grid_position: vec3<u32>,
  @builtin(num_workgroups) grid: vec3<u32>,
  @builtin(local_invocation_index) thread: u32,
{% block builtins %}{% endblock %}
) {
  // The executor folds a long row of workgroups into up to three dimensions.
  let group = u.first_group + grid_position.x + grid.x * (grid_position.y + grid.y * grid_position.z);
  if group >= u.groups { return; }
{% block body %}{% endblock %}
}
{% for text in functions + accessors %}

{{ text }}
{% endfor %}
