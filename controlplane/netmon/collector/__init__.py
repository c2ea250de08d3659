"""The collector: it learns each path, and names the component at fault."""
