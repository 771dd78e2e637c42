"""The terminal user interface. Nothing in this package is public.

Imports run one way: `app` → `keys` → `widgets` → `actions` → `dialogs` → `ui`. Only `app` knows
every part; the others reach the running application through its base class, `ui.UI`.
"""
