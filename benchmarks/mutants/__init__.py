"""The models, faults and oracle of the mutation benchmark."""
