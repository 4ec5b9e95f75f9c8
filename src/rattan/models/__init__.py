"""The equations of the models, and the folder in which a model is kept."""
