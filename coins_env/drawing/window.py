"""The window of `render_mode="human"`. pygame has one window, so games share it."""

import os
from collections.abc import Iterable
from types import ModuleType

from PIL.Image import Image

from coins_env.arena import FPS

_dismissed = False  # by the person watching; it stays shut until the next close()


def show(images: Iterable[Image]) -> None:
    """Show each image in the window for one tick, unless its user has closed the window."""
    global _dismissed
    if _dismissed:
        return
    pygame = _pygame()
    pygame.display.init()  # not pygame.init(), which would open a sound device too
    clock = pygame.time.Clock()
    for image in images:
        screen = pygame.display.get_surface()
        if screen is None:
            pygame.display.set_caption("Coins")
            screen = pygame.display.set_mode(image.size)
        screen.blit(pygame.image.frombytes(image.tobytes(), image.size, "RGB"), (0, 0))
        pygame.display.flip()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            close()
            _dismissed = True
            return
        clock.tick(FPS)


def close() -> None:
    """Close the window. The next `show` opens it again."""
    global _dismissed
    _dismissed = False
    _pygame().display.quit()


def _pygame() -> ModuleType:
    """Import and return pygame, which is slow to load and which only the window needs."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or SIGTERM would only shut the window
    import pygame

    return pygame
