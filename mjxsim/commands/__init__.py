"""Commands that help to build a scene, a file for each. `render.common.commands` lists them."""
