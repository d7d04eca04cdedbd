"""Tables, charts and HTML, shared by notebooks, widgets and reports."""
