"""The stored form of the views."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema("AnatomyView", "features.anatomy:AnatomyView", "atlas"),
    Schema("ShapeView", "features.shape.view:ShapeView", "preparation scales"),
    Schema(
        "ShapeMatcher", "features.shape.matcher:ShapeMatcher", "preparation bank holds_examples"
    ),
    Schema(
        "TemplateBank", "features.shape.bank:Bank", "templates codes settings by_gradients tried"
    ),
    Schema("TextureView", "features.texture:TextureView", "preparation palette scales charts"),
]
