{# For a loop that is split over dispatches; import it with context. #}

{# Defines `begin_round`, which gives the first of the `span` steps that this dispatch takes. #}
{% macro rounds() %}
var<workgroup> steps_done: u32;

fn begin_round(group: u32, thread: u32) -> u32 {
  if thread == 0u {
    steps_done = {{ progress.at("group") }};
    {{ progress.write("group", "steps_done + " ~ span) }};
  }
  return workgroupUniformLoad(&steps_done);
}
{% endmacro %}
