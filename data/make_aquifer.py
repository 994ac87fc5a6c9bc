"""Write the mesh and tables of data/aquifer: pip install gmsh && python data/make_aquifer.py.

The site is invented: a valley 4 km long in metres of a map grid, with gravel along a river and
sand to its north. The boreholes are draws from the study's own prior, with seed 2.
The files in the repository were written with Gmsh 4.15.2.
"""

import csv
import itertools
from pathlib import Path

import gmsh
import numpy as np

FOLDER = Path(__file__).parent / "aquifer"
ORIGIN = np.array([512_000.0, 5_403_000.0])

WEST = [(150, 1900), (40, 1300), (0, 750), (120, 250)]
SOUTH = [(120, 250), (800, 40), (1600, 160), (2400, 0), (3200, 180), (3850, 120)]
EAST = [(3850, 120), (4000, 650), (3960, 1250), (3700, 2050)]
NORTH = [(3700, 2050), (3050, 2480), (2250, 2300), (1500, 2600), (750, 2380), (150, 1900)]
EDGE_OF_GRAVEL = [(40, 1300), (900, 1480), (1800, 1280), (2800, 1520), (3960, 1250)]
RIVER = [(260, 720), (900, 520), (1550, 780), (2250, 520), (2950, 760), (3720, 600)]
STAGES = [104.0, 103.4, 102.7, 102.1, 101.3, 100.6]
WELLS = {"PW-1": (1350, 1100, -0.020), "PW-2": (2650, 1150, -0.030), "PW-3": (2000, 1850, -0.004)}
SENSORS = [
    *[(450, 1050), (1000, 950), (1550, 1180), (2000, 1000), (2450, 1250), (2900, 1080)],
    *[(3450, 1000), (700, 280), (1900, 330), (3100, 400), (500, 1750), (1100, 1800)],
    *[(1650, 1650), (2250, 1750), (2800, 1850), (3400, 1650), (900, 2200), (1550, 2300)],
    *[(2300, 2120), (3050, 2250)],
]
GRAVEL_BOREHOLES = [(600, 900), (1370, 1060), (1750, 500), (2620, 1120), (3300, 850), (2500, 300)]
SAND_BOREHOLES = [(700, 1950), (1400, 2050), (2030, 1880), (2600, 2150), (3250, 1900), (1300, 1600)]


def write_mesh():
    gmsh.initialize()
    geo, tags = gmsh.model.geo, {}

    def point(place):
        if place not in tags:
            tags[place] = geo.addPoint(*(ORIGIN + place), 0)
        return tags[place]

    def curve(places):
        return geo.addSpline([point(place) for place in places])

    upper_west, lower_west, south = curve(WEST[:2]), curve(WEST[1:]), curve(SOUTH)
    lower_east, upper_east, north = curve(EAST[:3]), curve(EAST[2:]), curve(NORTH)
    edge = curve(EDGE_OF_GRAVEL)
    gravel = geo.addPlaneSurface([geo.addCurveLoop([lower_west, south, lower_east, -edge])])
    sand = geo.addPlaneSurface([geo.addCurveLoop([upper_west, edge, upper_east, north])])
    river, wells = curve(RIVER), [point(well[:2]) for well in WELLS.values()]
    geo.synchronize()
    gmsh.model.mesh.embed(1, [river], 2, gravel)
    gmsh.model.mesh.embed(0, wells[:2], 2, gravel)
    gmsh.model.mesh.embed(0, wells[2:], 2, sand)
    for dim, name, entities in [
        (1, "upstream", [lower_west]),
        (1, "downstream", [lower_east]),
        (1, "hillside", [north]),
        (1, "river", [river]),
        (2, "gravel", [gravel]),
        (2, "sand", [sand]),
    ]:
        gmsh.model.addPhysicalGroup(dim, entities, name=name)
    places = ORIGIN + np.array([well[:2] for well in WELLS.values()])

    def size(dim, tag, x, y, z, default):
        return min(65.0, 15 + 0.2 * np.linalg.norm(places - (x, y), axis=1).min())

    gmsh.model.mesh.setSizeCallback(size)
    gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)
    gmsh.model.mesh.generate(2)
    gmsh.write(str(FOLDER / "aquifer.msh"))
    gmsh.finalize()


def draw(rng, places, mean, variance, lengths, degrees):
    """Draw log10 T with a Matern 3/2 covariance, and add the pumping tests' noise."""
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    x = np.array(places) @ [[c, -s], [s, c]] / lengths
    r = np.sqrt(3) * np.linalg.norm(x[:, None] - x, axis=2)
    covariance = variance * (1 + r) * np.exp(-r) + 0.05**2 * np.eye(len(x))
    return mean + np.linalg.cholesky(covariance) @ rng.standard_normal(len(x))


def write_table(name, header, rows):
    with (FOLDER / name).open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", "easting", "northing", *header])
        writer.writerows(
            [label, *(ORIGIN + place).astype(int), *rest] for label, place, *rest in rows
        )


def numbered(prefix):
    return (f"{prefix}-{i:02d}" for i in itertools.count(1))


def main():
    write_mesh()
    rng = np.random.default_rng(2)
    gravel = draw(rng, GRAVEL_BOREHOLES, -2.0, 0.08, (1200, 600), 5)
    sand = draw(rng, SAND_BOREHOLES, -2.8, 0.06, (900, 900), 0)
    values = np.round([*gravel, *sand], 2)
    holes = zip(numbered("BH"), GRAVEL_BOREHOLES + SAND_BOREHOLES, values, itertools.repeat(0.05))
    write_table("boreholes.csv", ["log10_value", "noise_std"], holes)
    write_table("sensors.csv", [], zip(numbered("OW"), SENSORS, strict=False))
    write_table("river.csv", ["stage (m)"], zip(numbered("G"), RIVER, STAGES, strict=False))
    write_table("wells.csv", ["rate (m3/s)"], [(k, well[:2], well[2]) for k, well in WELLS.items()])


if __name__ == "__main__":
    main()
