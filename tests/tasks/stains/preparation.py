import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import read_raster
from aoi.pipeline.tiles.preparation import Preparation, store_tiles
from aoi.pipeline.tiles.windows import PreparedImage, View


class SheetPreparation(Preparation):
    def prepare(self, image, template, params):
        sheet = read_raster(image)
        view = View(np.array([0, 0, *sheet.size]), [sheet.window(0, 0, *sheet.size)])
        return PreparedImage([view], Warp.rigid(sheet.size), sheet.size)

    def store(self, image, template, params, shards):
        prepared = self.prepare(image, template, params)
        ((view),) = prepared.views
        return store_tiles(view.planes[0], view.xyxy[None], prepared.warp, view.planes[0], shards)
