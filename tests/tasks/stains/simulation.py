import cv2
import numpy as np


class SheetLine:
    def write(self, folder):
        rng = np.random.default_rng(0)
        for number in range(40):
            sheet, (x, y) = rng.integers(180, 256, (64, 80), np.uint8), rng.integers(0, 50, 2)
            if stained := number % 2:
                sheet[y : y + 9, x : x + 12] = 0
            cv2.imwrite(str(folder / f"{number}.png"), sheet)
            label = f"{x} {y} {x + 12} {y + 9} stain" if stained else ""
            (folder / f"{number}.txt").write_text(label)
