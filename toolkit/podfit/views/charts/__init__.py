"""The Altair charts that several questions share. Each is drawn as plain data, and `vega` hands it to Altair.

Every mark's datum has `pod`, `node` and `group`, each null where it does not apply. Passing a datum's `group`
back as `group=` opens that group.
"""
