"""The step before the site's build: it writes every page as plain Markdown. Start at site.py."""
