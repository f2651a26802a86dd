"""Image sets and pretrained backbones."""
