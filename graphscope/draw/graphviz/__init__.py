"""A scene as DOT, SVG or PNG."""
