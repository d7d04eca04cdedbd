"""The charts that several questions share. Each is a `Plot` of plain data, which `vega` can hand to Altair.

Every mark's datum has `pod`, `node`, `group` and `workload`, each null where it does not apply. Passing a datum's
`group` back as `group=` opens that group. The Vega signal `found` outlines the marks that have one of its names.
"""
