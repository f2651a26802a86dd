"""The pretrained networks, for inference and for fine-tuning their last stage."""
