"""HTTP statuses."""

from http import HTTPStatus

PHRASES = {status.value: status.phrase for status in HTTPStatus}
