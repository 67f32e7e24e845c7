from pydantic import BaseModel, Field


class TripPlan(BaseModel):
    """One suggestion for one user."""

    user_id: str
    user_name: str
    preferred_city: str
    suggested_activity: str = Field(description="An activity from the city guide.")
    jacket_needed: bool = Field(description="As the weather tool reported it.")
