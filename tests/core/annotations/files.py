"""Annotation files, as QuPath and ASAP write them."""

import json


def feature(shape, id=None, **properties):
    return {"type": "Feature", "id": id, "geometry": shape.__geo_interface__, "properties": properties}


def geojson(*features):
    return json.dumps({"type": "FeatureCollection", "features": features})


def asap_xml(*annotations):
    """From (group, name, shape)."""
    elements = []
    for group, name, shape in annotations:
        vertices = "".join(
            f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>'
            for order, (x, y) in enumerate(shape.exterior.coords[:-1])
        )
        elements.append(
            f'<Annotation Name="{name}" Type="Polygon" PartOfGroup="{group}">'
            f"<Coordinates>{vertices}</Coordinates></Annotation>"
        )
    return f"<ASAP_Annotations><Annotations>{''.join(elements)}</Annotations></ASAP_Annotations>"
