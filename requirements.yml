---
# Collections and roles for the image. tenure.pve itself comes from project/ and needs no others.
collections: []
roles: []
