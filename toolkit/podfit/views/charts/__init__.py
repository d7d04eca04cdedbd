"""The Altair charts that several questions share. Each is drawn as plain data, and `vega` hands it to Altair.

Every mark's datum has `pod`, `node`, `group` and `workload`, each null where it does not apply. Passing a datum's
`group` back as `group=` opens that group. The Vega signal `found` outlines the marks that have one of its names.
"""
