# For `feedbench report --system`. Every key can be left out.
name: lab-array
organization: Example
description: Two controllers, 24 NVMe drives
type: shared file
access_protocol: NFS
availability: available
rack_units: 4
watts: 1800
capacity: 368 TB
price: 120000
currency: USD
