"""The Altair charts that several questions share. Altair is slow to import, so import them only to draw.

Every mark's datum has `pod`, `node` and `group`, each null where it does not apply. Passing a datum's `group`
back as `group=` opens that group.
"""
