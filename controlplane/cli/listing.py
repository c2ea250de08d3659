"""`lateen list`."""

from controlplane.cli import display, options


def list_functions(as_json: options.Json = False) -> None:
    """List the installed NFs, targets and kinds of port."""
    from dataplane.loading import catalog

    functions = {name: catalog.find(name) for name in catalog.installed_names()}
    found = [
        {
            "name": name,
            "summary": catalog.summary(function),
            "settings": list(function.Config.model_fields),
            "required": [key for key, f in function.Config.model_fields.items() if f.is_required()],
        }
        for name, function in functions.items()
    ]
    targets, ports = map(catalog.installed_names, (catalog.TARGETS, catalog.PORTS))
    if as_json:
        display.print_json({"nfs": found, "targets": targets, "ports": ports})
        return
    rows = [(nf["name"], nf["summary"], ", ".join(nf["required"])) for nf in found]
    print(display.table([("NF", "what it does", "needs"), *rows]))
    print(f"\nTargets: {', '.join(targets)}\nKinds of port: {', '.join(ports)}")
    print("\n`lateen explain NF` shows all of an NF's settings.")
