"""The Python half of each template: variants, uniforms and grids."""
