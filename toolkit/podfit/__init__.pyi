from .model.errors import InputError as InputError
