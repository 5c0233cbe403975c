---
# Converted from a `ray up` file. `rayfleet check -i .` shows what each host will offer.
# To give one host resources of its own, put a ray_resources map under its name.
