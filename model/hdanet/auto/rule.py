"""From a picture's traits to a model. docs/model.md has the same rule as a table."""

from typing import NamedTuple

from hdanet.auto.sampling import Squares, calmest, finest_detail
from hdanet.models import Choice

FLAT = Choice(model="clean", reason="The picture is one flat colour.")
HARSH_ON_RIBS = ("clean", "restore")  # the first draws false stripes, and the second sharpens the true ones
UNSEEN = 0.6  # levels of noise or of compression
TRACE = 0.2  # levels of noise, with which a picture does not get the benefit of the doubt
NOISY = 1.3  # levels of noise, which `clean` would sharpen
COARSE = 3.5  # levels of grain: `restore` leaves more in patches, and with less, `grain` smooths hair away
COARSE_IF_HIDDEN = 5  # where texture covers the picture: it hides patches, and passes for grain
HIDING = 1.5  # times the noise: if even the calmest part of a picture varies by more, texture covers it
LIGHT = 3  # levels of noise: where more is seen, fine detail all over is likely to be noise too
NOISY_PRINT = 3  # levels of noise, from which a print decides for the page that it is on
DROWNING = 2.5  # times the noise: such fine texture hides noise, and `restore` would erase it
FEWEST_PIXELS = 40 * 40
STRENGTH_STEP = 0.25  # few strengths, so that jobs share batches and prepared weights
LEAST_STRENGTH = 0.5  # for less, `photo` does as well


class Traits(NamedTuple):
    graphics: float
    """The probability that it was drawn for a screen, pixel by pixel."""
    pristine: float
    """The probability that it was shrunk well from a larger original, and that nothing has harmed it since."""
    aliasing: float
    """The probability that it was shrunk with too little filtering."""
    noise: float
    """Grain or dithering, RMS in 8-bit levels."""
    blur: float
    """A Gaussian's sigma, in pixels."""
    compression: float
    """What lossy coding has changed, RMS in 8-bit levels."""
    grain: float
    """The part of the noise that comes in clumps several pixels wide, RMS in 8-bit levels."""


def choose(traits: Traits, squares: Squares) -> Choice:
    faultless = max(traits.noise, traits.compression) < UNSEEN and traits.blur < 0.2
    # A drawing that was shrunk looks much like one that was drawn for the screen. The first loses 3 dB with any model
    # but `clean`, and the second only half a decibel with it. So where no fault shows, doubt goes to `clean`.
    if traits.graphics > (max(0.75, 10 * traits.pristine) if faultless else 0.5):
        return Choice(model="graphics", reason="It looks drawn for a screen: a screenshot, a chart or text.")
    if traits.grain > COARSE_IF_HIDDEN or (traits.grain > COARSE and calmest(squares) < HIDING * traits.noise):
        return Choice(model="grain", reason=f"It has coarse grain of about {traits.grain:.0f} levels.")
    likely = traits.pristine > 0.45 and traits.noise < NOISY
    if likely or (faultless and traits.noise < TRACE and traits.pristine + traits.graphics / 4 > 0.12):
        return Choice(model="clean", reason="It shows no noise, blur or compression.")
    drowned = NOISY < traits.noise < LIGHT and finest_detail(squares) > DROWNING * traits.noise
    needs = {
        f"noise of about {traits.noise:.0f} levels": 0 if drowned else traits.noise / 3.5,
        f"a blur of about {traits.blur:.1f} pixels": traits.blur / 0.65,
        "jagged edges": float(traits.aliasing > 0.5),
    }
    strengths = {fault: min(1, round(need / STRENGTH_STEP) * STRENGTH_STEP) for fault, need in needs.items()}
    if faults := [fault for fault, strength in strengths.items() if strength >= LEAST_STRENGTH]:
        return Choice(model="restore", strength=max(strengths.values()), reason=f"It has {' and '.join(faults)}.")
    flaw = "shows lossy compression" if traits.compression >= UNSEEN else "may not be pristine"
    return Choice(model="photo", reason=f"It is sharp and has little noise, but {flaw}.")


def gentler(choice: Choice) -> Choice:
    """In place of one of `HARSH_ON_RIBS`, for a picture with a regular texture all over it."""
    texture = "A regular texture lies all over it, as on ribbed paper."
    if choice.model == "restore":
        return Choice(model="restore", strength=LEAST_STRENGTH, reason=f"{choice.reason} {texture}")
    return Choice(model="photo", reason=texture)


def choose_for_tiny(traits: Traits) -> Choice:
    """Smaller than one of the estimator's squares, a picture is too small to tell noise or blur from what it shows."""
    model = "graphics" if traits.graphics > 0.5 else "photo" if traits.compression > 2 else "clean"
    return Choice(model=model, reason="It is too small to judge for noise or blur.")
